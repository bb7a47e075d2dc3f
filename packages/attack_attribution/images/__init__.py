"""Images: reading them, the photos and views that attacks are made on, and honest edits."""
