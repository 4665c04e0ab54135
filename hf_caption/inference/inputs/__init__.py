"""From the paths that a user gives to the images behind them."""
