"""Set up a virtual environment for the project, on any system that Python runs on."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")

_XCB = ["cursor0", "icccm4", "image0", "keysyms1", "randr0", "render-util0", "shape0", "xfixes0"]
_QT_LIBRARIES = [
    *("xvfb", "xauth", "libgl1", "libegl1", "libgl1-mesa-dri", "libglx-mesa0", "libdbus-1-3"),
    *("libfontconfig1", "libglib2.0-bin", "fonts-dejavu-core", "libx11-xcb1", "libxkbcommon-x11-0"),
    *(f"libxcb-{name}" for name in _XCB),
]


def install(extras: str = "", *, window: bool = True) -> None:
    """Install the project with these extras into .venv and, with `window`, what napari needs to open one."""
    if window and shutil.which("apt-get"):
        _install_qt_libraries()
    if not shutil.which("pip", path=PROGRAMS):
        venv.create(PROGRAMS.parent, with_pip=True, symlinks=os.name != "nt")
    print("Installing into .venv.", file=sys.stderr)
    project = f".[{extras}]" if extras else "."
    run("python", "-m", "pip", "install", "--quiet", "--editable", project, *["PyQt6"] * window, cwd=ROOT)


def run(program: str, *arguments: str, cwd: Path | None = None) -> None:
    """Run a program of .venv, and stop with its exit status if it fails."""
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=cwd):
        sys.exit(status)


def _install_qt_libraries() -> None:
    if subprocess.run(["dpkg", "-s", *_QT_LIBRARIES], capture_output=True, check=False).returncode:
        print("Installing the system libraries that Qt needs.", file=sys.stderr)
        apt = [*["sudo"] * (os.geteuid() != 0), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "-y", *_QT_LIBRARIES], check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    install(*sys.argv[1:])
