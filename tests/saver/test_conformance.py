from langgraph.checkpoint.conformance import checkpointer_test, validate


async def test_the_official_suite_passes_with_every_optional_capability(saver):
    @checkpointer_test(name="GCSaver")
    async def make():
        yield saver

    report = await validate(make)

    assert [failure for result in report.results.values() for failure in result.failures] == []
    assert [result.passed for result in report.results.values()] == [True] * 8
