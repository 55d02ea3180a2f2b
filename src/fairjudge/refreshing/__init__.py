"""What a refresh remembers, how it checks its source, and the contest with the champion."""
