# Three boxes. The seed places them, so every racer meets the same ones.
#   simapp worker --params config/events/object-avoidance.yaml --queue URL
WORLD_NAME: meadow
RACE_TYPE: OBJECT_AVOIDANCE
NUMBER_OF_OBSTACLES: 3
RANDOMIZE_OBSTACLE_LOCATIONS: true
COLLISION_PENALTY: 5.0
ENABLE_MERCY_RESET: true
SEED: 1
