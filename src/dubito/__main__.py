from dubito.cli.app import main

main()
