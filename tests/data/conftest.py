import pytest

from cnntrans_tf.errors import in_the_shell


@pytest.fixture(autouse=True)
def _messages_as_a_command_gives_them():
    with in_the_shell():
        yield
