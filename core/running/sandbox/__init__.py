"""Where a trial's commands run: its folder, its processes and what confines them."""
