"""The default reward: stay near the centre line. Copy this file to begin one of your own."""


def reward_function(params):
    off_centre = params["distance_from_center"] / params["track_width"]
    for limit, reward in ((0.1, 1.0), (0.25, 0.5), (0.5, 0.1)):
        if off_centre <= limit:
            return reward
    return 0.001
