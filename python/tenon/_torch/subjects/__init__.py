"""Running the user's module or function again and again, and leaving it as it was."""
