"""Each contest is a function of the stage that yields rows."""
