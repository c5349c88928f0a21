"""Ships a recording: python docs/bundle_recording.py RECORDING NAME

It is compressed into recordings/, with its paths made relative to the repository.
"""

import gzip
import sys
from pathlib import Path

root = Path(__file__).resolve().parent.parent
source, name = sys.argv[1:]
text = Path(source).read_text(encoding="utf-8").replace(f"{root}/", "").replace(str(root), ".")
for place in (str(Path.home()), "/tmp/", "/var/folders/"):
    if place in text:
        sys.exit(f"{source} still mentions {place}. Record it from the repository's folder.")
(root / "recordings" / f"{name}.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
