"""The settings of the heatmaps and the report."""

from cutline.settings import Count, Settings, Size


class HeatmapSettings(Settings):
    photos: Count
    beam_size: Size | None


class ReportSettings(Settings):
    examples: Count
