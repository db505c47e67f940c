import pytest
from support import pages

HEAVY = [page for page in pages.PAGES if pages.needs_heavy_clients(page)]


@pytest.mark.parametrize("page", HEAVY, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    pages.run(page, tmp_path)
