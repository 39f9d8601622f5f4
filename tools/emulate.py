"""Runs Python for another system on x86-64 Linux, with this checkout on its path.

    python -m tools.emulate aarch64 -m jitcore demo
    python -m tools.emulate windows -m pytest tests/runtime

It needs `micromamba`, and Debian's `qemu-user-static` or `wine` with `wine64`. The first run installs that system's
Python from conda-forge and its wheels from PyPI, about 1 GB, in a folder that later runs reuse.
"""

from __future__ import annotations

import argparse
import compileall
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import platformdirs

ROOT = Path(__file__).resolve().parents[1]
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"  # the same as ours, so that we can compile its bytecode
FOR_TESTS = ["hypothesis", "pandas", "pytest", "scipy", "threadpoolctl"]


class Aarch64:
    """Linux under qemu. It keeps x86's order of memory accesses, so it cannot show that an atomic is too weak."""

    emulator, conda_platform = "qemu-aarch64-static", "linux-aarch64"
    conda_packages = ("sysroot_linux-aarch64=2.28", "libstdcxx")
    wheel_platforms = ("manylinux_2_28_aarch64", "manylinux_2_27_aarch64", "manylinux2014_aarch64")
    wheels = ()
    library = f"lib/python{VERSION}"

    def finish(self, home: Path) -> None:
        """The script becomes `sys.executable`, so that child processes are emulated too."""
        sysroot, python = home / "aarch64-conda-linux-gnu/sysroot", home / f"bin/python{VERSION}"
        emulator = shlex.join([self.emulator, "-cpu", "neoverse-n1", "-L", str(sysroot)])
        script = home / "bin/python-emulated"
        script.write_text(f'#!/bin/sh\nexec {emulator} -0 "$0" {shlex.quote(str(python))} "$@"\n')
        script.chmod(0o755)

    def run(self, home: Path, arguments: list[str], environment: dict[str, str]) -> int:
        return subprocess.call([home / "bin/python-emulated", *arguments], env=environment | {"PYTHONPATH": str(ROOT)})


class Windows:
    """Under wine, with Microsoft's C library in place of wine's own."""

    emulator, conda_platform = "wine", "win-64"
    conda_packages = ()
    wheel_platforms = ("win_amd64",)
    wheels = ("colorama", "tzdata")  # pip looks at this machine to decide what a package needs
    library = "Lib"

    def finish(self, home: Path) -> None:
        """conda's activation would put these libraries on the path."""
        for library in (home / "Library/bin").glob("*.dll"):
            shutil.copy(library, home / "DLLs")

    def run(self, home: Path, arguments: list[str], environment: dict[str, str]) -> int:
        """Python cannot start there unless its standard streams are pipes."""
        wine = {"WINEPREFIX": str(home / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe=d"}
        wine |= {
            "PYTHONPATH": f"Z:{ROOT}",
            "PYTHONPYCACHEPREFIX": "",
        }  # a path needs its drive, as tests run on another
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(
            [self.emulator, home / "python.exe", *arguments], env=environment | wine, **pipes
        ) as child:
            child.stdin.close()
            while output := child.stdout.read1():
                os.write(sys.stdout.fileno(), output)
        return child.returncode


SYSTEMS = {"aarch64": Aarch64(), "windows": Windows()}


def install(system: Aarch64 | Windows, home: Path) -> None:
    conda = ["micromamba", "create", "--yes", "--quiet", "--prefix", home, "--channel", "conda-forge"]
    subprocess.run(
        [*conda, "--platform", system.conda_platform, f"python={VERSION}", *system.conda_packages], check=True
    )
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary", ":all:", "--upgrade"]
    place = ["--target", home / system.library / "site-packages", *(f"--platform={x}" for x in system.wheel_platforms)]
    subprocess.run([*pip, *place, *needed, *FOR_TESTS, *system.wheels], check=True)
    system.finish(home)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, default=platformdirs.user_cache_path("jitcore-emulators"))
    parser.add_argument("system", choices=SYSTEMS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="those of Python")
    options = parser.parse_args()
    system, home = SYSTEMS[options.system], options.folder.resolve() / f"{options.system}-{VERSION}"
    if missing := [name for name in ("micromamba", system.emulator) if not shutil.which(name)]:
        parser.error(f"install {' and '.join(missing)} first")
    if not (installed := home / "installed").exists():
        install(system, home)
        installed.touch()
    if isinstance(system, Aarch64):  # emulated, compiling the sources would take longer than most tests
        for folder in ("jitcore", "passes", "backends"):
            compileall.compile_dir(ROOT / folder, quiet=1)
    return system.run(home, options.arguments, os.environ | {"JITCORE_EMULATED": "1"})


if __name__ == "__main__":
    sys.exit(main())
