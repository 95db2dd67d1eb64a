"""One small job, done by real agent libraries on scripted models, with their real telemetry."""

from contextlib import contextmanager

QUESTION, ANSWER, FOUND = "Where is parcel 7?", "It is on shelf nine.", "shelf nine"
SKILL = "You track parcels.\n"


def find_parcel(depot: str) -> str:
    """Look for a parcel."""
    return FOUND


def pydantic_agent(skill, provider=None, **options):
    from pydantic_ai import Agent, InstrumentationSettings
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    def model(messages, info):
        usage = RequestUsage(input_tokens=10, output_tokens=2)
        if messages[-1].parts[-1].part_kind != "tool-return":
            part = ToolCallPart("find_parcel", {"depot": "north"}, "c1")
        elif info.output_tools:
            part = ToolCallPart(info.output_tools[0].name, {"shelf": 9}, "c2")
        else:
            part = TextPart(ANSWER)
        return ModelResponse(parts=[part], usage=usage, provider_response_id=f"r{len(messages)}")

    agent = Agent(FunctionModel(model), instructions=skill, tools=[find_parcel], **options)
    if provider:
        agent.instrument = InstrumentationSettings(tracer_provider=provider)
    return agent


def sdk_result(skill, question, reply=ANSWER, **options):
    from agents import Agent, RunConfig, Runner, Usage, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    call = function_call("find_parcel", {"depot": "north"}, call_id="c1")
    usage = Usage(requests=1, input_tokens=10, output_tokens=2, total_tokens=12)
    model = ScriptedModel([[call], [assistant_message(reply)]], default_usage=usage)
    tools = [function_tool(find_parcel)]
    agent = Agent(name="tracker", instructions=skill, model=model, tools=tools, **options)
    return Runner.run(agent, question, run_config=RunConfig(tracing_disabled=True))


def graph(skill):
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage, SystemMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
    call = {"id": "c1", "name": "find_parcel", "args": {"depot": "north"}}
    replies = [
        AIMessage("", tool_calls=[call], usage_metadata=usage),
        AIMessage(ANSWER, usage_metadata=usage),
    ]
    model = GenericFakeChatModel(messages=iter(replies))

    def think(state):
        return {"messages": [model.invoke([SystemMessage(skill), *state["messages"]])]}

    built = StateGraph(MessagesState).add_node(think).add_node(ToolNode([find_parcel]))
    built.add_edge(START, "think").add_edge("tools", "think")
    return built.add_conditional_edges("think", tools_condition).compile()


@contextmanager
def recording():
    """Yields a tracer provider, and a function that gives its finished spans."""
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    yield provider, exporter.get_finished_spans
    provider.shutdown()
