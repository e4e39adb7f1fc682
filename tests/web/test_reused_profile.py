"""The browser profile that most of these tests share keeps them apart."""

import pytest

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_each_use_starts_with_empty_storage_and_fails_on_an_uncaught_error(reused_profile, origin):
    for _ in range(3):
        async with reused_profile.use() as context:
            await (page := await context.new_page()).goto(origin)
            assert await page.evaluate("[localStorage.length, sessionStorage.length]") == [0, 0]
            await page.evaluate("localStorage.left = sessionStorage.left = 'behind'")
        assert page.is_closed()

    with pytest.raises(AssertionError, match="a bug"):
        async with (
            reused_profile.use() as context,
            (page := await context.new_page()).expect_event("pageerror"),
        ):
            await page.evaluate("setTimeout(() => { throw new Error('a bug'); })")
