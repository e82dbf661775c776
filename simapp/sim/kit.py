"""The sensors that a car carries, under upstream's names."""

from dataclasses import dataclass

FRONT_CAMERA, STEREO_CAMERAS = "FRONT_FACING_CAMERA", "STEREO_CAMERAS"
CAMERAS = (FRONT_CAMERA, STEREO_CAMERAS, "LEFT_CAMERA", "observation")
LIDAR, SECTOR_LIDAR, DISCRETIZED_LIDAR = LIDARS = ("LIDAR", "SECTOR_LIDAR", "DISCRETIZED_SECTOR_LIDAR")
LIDAR_RAYS = 64
FRAME_HEIGHT, FRAME_WIDTH = 120, 160


@dataclass(frozen=True)
class LidarConfig:
    """How DISCRETIZED_SECTOR_LIDAR divides a scan; `clipping_dist` is in metres."""

    num_sectors: int = 8
    num_values_per_sector: int = 8
    clipping_dist: float = 2.0


@dataclass(frozen=True)
class Kit:
    """What the simulator must know of a model: its sensors, and its version, which selects the car."""

    camera: str = FRONT_CAMERA
    lidar: str | None = None
    lidar_config: LidarConfig = LidarConfig()
    version: int = 5

    @property
    def generation(self) -> str:
        """The simulator that a model of this version learned on."""
        return "harmonic" if self.version >= 6 else "classic"

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Each sensor's network input, in the order in which the network joins them."""
        channels = 2 if self.camera == STEREO_CAMERAS else 1
        shapes: dict[str, tuple[int, ...]] = {self.camera: (FRAME_HEIGHT, FRAME_WIDTH, channels)}
        if self.lidar:
            one_hot = self.lidar_config.num_sectors * self.lidar_config.num_values_per_sector
            shapes[self.lidar] = ({LIDAR: LIDAR_RAYS, SECTOR_LIDAR: 8}.get(self.lidar, one_hot),)
        return dict(sorted(shapes.items()))
