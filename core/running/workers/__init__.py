"""Running trials in child processes, so that users' Python cannot take the campaign down."""
