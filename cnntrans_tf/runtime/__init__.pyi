from . import devices as devices, hardware as hardware
