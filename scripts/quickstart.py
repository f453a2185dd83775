"""Gets uv if it is missing, syncs .venv with uv.lock, and runs the workflow or the tests.

python scripts/quickstart.py run [--vars.NAME VALUE ...]
python scripts/quickstart.py test [PYTEST_ARGUMENT ...]
"""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
UV_ENVIRONMENT = ROOT / ".uv"
VALUES_WITH_AN_EXTRA = {"spacy-transformers", "curated", "ja"}


def run_command(*command: str) -> None:
    if exit_status := subprocess.call(command, cwd=ROOT):
        sys.exit(exit_status)


def find_uv() -> str:
    """Return the path of uv. If it is not on PATH, install it into `UV_ENVIRONMENT`."""
    scripts = UV_ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
    if path := shutil.which("uv") or shutil.which("uv", path=scripts):
        return path
    venv.create(UV_ENVIRONMENT, clear=True, with_pip=True, symlinks=os.name != "nt")
    run_command(str(scripts / "python"), "-m", "pip", "install", "--quiet", "uv")
    return str(scripts / "uv")


def sync_environment(uv: str, selection: list[str]) -> None:
    """Install the extras and groups in `selection`. uv replaces a `.venv` of another Python."""
    # uv refuses an environment without an interpreter. Without pyvenv.cfg, it would install
    # into the base interpreter.
    is_complete = (ENVIRONMENT / "pyvenv.cfg").is_file() and any(ENVIRONMENT.glob("*/python*"))
    if ENVIRONMENT.exists() and not is_complete:
        shutil.rmtree(ENVIRONMENT)
    sync = [uv, "sync", "--frozen", "--inexact", *selection]
    if sys.platform != "linux" or shutil.which("nvidia-smi"):
        return run_command(*sync)
    # On Linux, the locked torch is a CUDA build that needs gigabytes of NVIDIA libraries.
    export = [uv, "export", "--frozen", "--no-hashes", *selection]
    requirements = subprocess.check_output(export, cwd=ROOT, text=True)
    cuda_packages = re.findall(r"(?m)^(torch|triton|(?:nvidia|cuda)-[\w-]+)==", requirements)
    run_command(*sync, *(f"--no-install-package={name}" for name in cuda_packages))
    if not install_cpu_torch(uv, re.findall(r"(?m)^torch==(\S+)", requirements)[0]):
        run_command(*sync)
    return None


def install_cpu_torch(uv: str, version: str) -> bool:
    """Return whether the environment has the CPU build of torch `version` afterwards."""
    if any(ENVIRONMENT.glob(f"lib/*/site-packages/torch-{version}.dist-info")):
        return False  # the CUDA build is already there
    print(f"Installing the CPU build of torch {version}", flush=True)
    command = [uv, "pip", "install", "--python", str(ENVIRONMENT), "--no-deps", "--torch-backend"]
    result = subprocess.run([*command, "cpu", f"torch=={version}+cpu"], capture_output=True)
    if result.returncode:
        print("No reachable index offers it. Installing the default build.", flush=True)
    return not result.returncode


def run_workflow(uv: str, arguments: list[str]) -> None:
    values = {argument.rpartition("=")[2] for argument in arguments}
    extras = ["train", *sorted(values & VALUES_WITH_AN_EXTRA)]
    sync_environment(uv, [f"--extra={extra}" for extra in extras])
    # spaCy cannot take a backslash in a variable.
    arguments = [argument.replace(os.sep, "/") for argument in arguments]
    if not (os.environ.get("CONLL2003_DIR") or any("--vars.corpus" in a for a in arguments)):
        print("Using the built-in sample. For CoNLL-2003, add: --vars.corpus conll2003", flush=True)
        arguments = [*arguments, "--vars.corpus", "sample"]
    run_command(uv, "run", "--no-sync", "spacy", "project", "run", "all", ".", *arguments)


def run_tests(uv: str, arguments: list[str]) -> None:
    sync_environment(uv, ["--group=dev"])
    run_command(uv, "run", "--no-sync", "pytest", *arguments)


if __name__ == "__main__":
    action = {"run": run_workflow, "test": run_tests}.get("".join(sys.argv[1:2]))
    if action is None:
        sys.exit(__doc__)
    os.environ["UV_PROJECT_ENVIRONMENT"] = str(ENVIRONMENT)
    try:
        action(find_uv(), sys.argv[2:])
    except KeyboardInterrupt:
        sys.exit(130)
