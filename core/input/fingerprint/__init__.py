"""What a campaign ran on, so that two of them can be told apart. It holds no file's contents."""

from passgrid.core.input.fingerprint.comparing import changes, differences, shortened
from passgrid.core.input.fingerprint.copies import copy_at
from passgrid.core.input.fingerprint.taking import is_script, take

__all__ = ["changes", "copy_at", "differences", "is_script", "shortened", "take"]
