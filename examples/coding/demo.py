"""Run the campaign on a temporary repository and the scripted model. Options go to passgrid."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from make_repository import make_repository
from scripted_model import ScriptedModel


def main() -> int:
    # Ctrl+C is for passgrid, whose running trials still need the model. A handler is used because
    # passgrid would inherit SIG_IGN.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        repository = Path(folder, "shop")
        make_repository(repository)
        threading.Thread(target=model.serve_forever, daemon=True).start()
        command = ["passgrid", "run", Path(__file__).parent]
        command += ["--template", repository, "--base-url", model.url]
        # litellm insists on a key, and the scripted model has no use for a real one.
        env = os.environ | {"OPENAI_API_KEY": "none"}
        exit_code = subprocess.call(command + sys.argv[1:], env=env)
        model.shutdown()
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
