"""A campaign of kills, flipped bits, cut files and full disks on a busy home."""
