"""Run the commands that the manual shows, and put their output under them.

Each is a `console` block that starts with `$ python -m benchmarks.NAME`. Results of earlier runs
are deleted, so every figure is of the code as it stands.
"""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.common import RESULTS

PAGES = sorted(Path(__file__).parent.parent.glob("docs/*.md"))
BLOCK = re.compile(r"^```console\n\$ (python -m benchmarks\.(\w+).*)\n(?s:.*?)^```$", re.M)


def output_of(command: str, data: Path, other: Path) -> str:
    words = shlex.split(command)[1:]
    words = [word.replace("DATA", str(data)).replace("OTHER", str(other)) for word in words]
    shutil.rmtree(RESULTS, ignore_errors=True)
    result = subprocess.run([sys.executable, *words], stdout=subprocess.PIPE, text=True, check=True)
    return "".join(f"{line.rstrip()}\n" for line in result.stdout.splitlines())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder that the page describes")
    parser.add_argument("other", type=Path, help="a checkout of the last release")
    parser.add_argument("--only", nargs="+", help="the names of the benchmarks to run")
    options = parser.parse_args()
    for page in PAGES:
        for block in BLOCK.finditer(page.read_text("utf-8")):
            if not options.only or block[2] in options.only:
                print(block[1], flush=True)
                output = output_of(block[1], options.data, options.other)
                new = f"```console\n$ {block[1]}\n{output}```"
                page.write_text(page.read_text("utf-8").replace(block[0], new), "utf-8")


if __name__ == "__main__":
    main()
