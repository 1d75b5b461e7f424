"""`everplay report`: tables and plots of many runs."""
