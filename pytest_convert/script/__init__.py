"""Running a user's export script as it stands, and learning what it exported, and where to."""
