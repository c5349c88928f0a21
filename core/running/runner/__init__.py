"""Running trials: schedule, workers, processes and halts."""
