# A league round: three flying laps, with a penalty for each reset.
#   simapp worker --params config/events/time-trial.yaml --queue URL
WORLD_NAME: meadow
NUMBER_OF_TRIALS: 3
IS_CONTINUOUS: true
OFF_TRACK_PENALTY: 3.0
RACE_DURATION: 180
SEED: 1
