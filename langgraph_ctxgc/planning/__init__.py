"""What a commit would remove: passes propose edits, and a plan checks and prices them."""
