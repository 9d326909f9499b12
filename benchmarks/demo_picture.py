"""Run `streamproc demo`, and draw what it prints as docs/demo.svg. Use an idle machine."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import CONSOLE_SVG_FORMAT, Console
from rich.text import Text

from streamproc.demo.screen import WIDTH

PICTURE = Path(__file__).parent.parent / "docs" / "demo.svg"


def main() -> None:
    environment = os.environ | {"FORCE_COLOR": "1", "TTY_INTERACTIVE": "0", "TERM": "xterm"}
    command = [sys.executable, "-m", "streamproc", "demo"]
    output = subprocess.check_output(command, env=environment, encoding="utf-8")
    summary = output[output.index("╭") : output.index("╯") + 1]
    console = Console(file=io.StringIO(), record=True, width=WIDTH)
    console.print(Text.from_ansi(summary))
    # rich's own template fetches a font from the web.
    template = re.sub(r"@font-face {{.*?}}", "", CONSOLE_SVG_FORMAT, flags=re.DOTALL)
    template = template.replace("Fira Code", "DejaVu Sans Mono, Menlo, Consolas")
    console.save_svg(str(PICTURE), title="make demo", code_format=template, unique_id="demo")


if __name__ == "__main__":
    main()
