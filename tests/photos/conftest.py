import struct

import pytest
from PIL import ImageCms


@pytest.fixture(scope="session")
def swapped_profile():
    """sRGB with its red and blue primaries exchanged, so that the right result is known exactly."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    end = 132 + 12 * struct.unpack(">I", profile[128:132])[0]
    return profile[:end].replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ") + profile[end:]
