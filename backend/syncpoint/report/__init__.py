"""Says results in words and units for people, the same way in a page and a terminal."""
