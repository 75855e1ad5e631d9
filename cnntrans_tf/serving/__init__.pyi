from . import export as export, latency as latency, traced_head as traced_head
