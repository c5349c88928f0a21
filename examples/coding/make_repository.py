"""Make a git repository from the plain files in repository/: python3 make_repository.py FOLDER"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

FILES = Path(__file__).parent / "repository"


def make_repository(folder: Path) -> None:
    shutil.copytree(FILES, folder, ignore=shutil.ignore_patterns("__pycache__"))
    # The user's own git settings may ask for a signature or run hooks.
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    git = ["git", "-c", "user.name=Example", "-c", "user.email=example@example.com"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "-m", "Add the shop"]):
        subprocess.run(git + arguments, cwd=folder, env=env, check=True)


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Name a folder that does not exist yet: python3 make_repository.py FOLDER")
    make_repository(Path(sys.argv[1]))
