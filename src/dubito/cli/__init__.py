"""The `dubito` command. Heavy imports wait inside each command, so that help is instant."""

from dubito.common.installed import FILES, require

require("The command", "typer", remedy=FILES)
