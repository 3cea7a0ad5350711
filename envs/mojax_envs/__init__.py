from mojax_envs import calibration, classic, deep_sea_treasure, robots
T={"pendulum":classic.pendulum,"hopper-2d":robots.hopper_2d,"halfcheetah-2d":robots.halfcheetah_2d,"drag-runner":calibration.drag_runner,"three-levers":calibration.three_levers,"deep-sea-treasure-v0":deep_sea_treasure.deep_sea_treasure}
def make(n): return T[n]()
