import pytest

from cutline.photos.augment import may_flip


@pytest.mark.parametrize(
    "caption",
    [
        'a shirt with "hello" on it',
        "a shirt with 'hello' on it",
        "a shirt with “hello” on it",
        "a shirt that says hello",
        "a stop sign by the road",
        "the word hello in the sand",
        "a clock showing ten past two",
        "it is three o'clock on the tower",
        "the display is at 10:15",
        "a bus to Oxford on the road",
        "a red STOP on a pole",
        "a road to the northeast",
    ],
)
def test_an_image_with_text_or_a_clock_is_not_mirrored(caption):
    assert may_flip([["the street", caption]]) == [False]


@pytest.mark.parametrize(
    "caption", ["A man is watching the dog's ball. It is red.", "The dog 's toy is on the bread", "the girls' design"]
)
def test_other_images_are_mirrored(caption):
    assert may_flip([[caption]]) == [True]
