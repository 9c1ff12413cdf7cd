"""The flags that several commands share. Importing them is quick."""
