"""Running a whole suite on other versions of its packages."""
