"""From continuous data to trials: a table of events, and a window in which spikes are counted or traces averaged."""
