"""One redactor, for every way in and out."""
