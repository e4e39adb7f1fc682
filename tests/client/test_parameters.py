"""Which parameters of a tool the model is shown, and what is checked before the function runs."""

import functools
import json
from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Any, Literal, NewType, Optional, TypedDict

import annotated_types
import fastapi
import httpx
import jsonschema
import msgspec
import pytest
from fastapi import Depends, Header
from pydantic import AfterValidator, BaseModel, Field, conint
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypeAliasType

from tests.support.waiting import PATIENCE
from turngate.client import Request, ServerTools, ToolError, ToolResult
from turngate.client.handlers import ToolHandler

REQUIRED = object()
Tenant = Annotated[str, Depends(lambda: "acme")]


class Payment(BaseModel):
    amount: int = Field(le=100)


class Parcel(msgspec.Struct):
    amount: Annotated[int, msgspec.Meta(le=100)]


@dataclass
class Line:
    amount: int = Field(le=100)


@dataclass
class Place:
    city: str


class Tree(BaseModel):
    children: list["Tree"] = []


class ModelWithTenant(BaseModel):
    tenant: Tenant


class ModelWithHeader(BaseModel):
    tenant: str = Header()


class DictWithTenant(TypedDict):
    tenant: Tenant


@dataclass
class HoldsRequest:
    request: Request


class StructWithField(msgspec.Struct):
    amount: Annotated[int, Field(le=100)]


def taking(annotation, default=REQUIRED):
    def tool(value):
        return ToolResult(repr(value))

    tool.__annotations__ = {"value": annotation}
    tool.__defaults__ = None if default is REQUIRED else (default,)
    return tool


class FakeRequest:
    def __init__(self, args):
        self.args = args

    def __repr__(self):
        return "the request"


async def run(function, **args):
    return await ToolHandler(function, approval=False, timeout=PATIENCE)(FakeRequest(args))


def schema_of(function):
    tools = ServerTools()
    tools.tool()(function)
    return tools.declarations[0]["parameters"]


@pytest.mark.parametrize(
    "parameter",
    [
        (Tenant,),
        (Tenant | None, None),
        (list[Tenant],),
        ("Tenant",),
        (TypeAliasType("Alias", Tenant),),
        (Annotated[str, Header()],),
        (Annotated[str, object()],),
        (SkipJsonSchema[str], "acme"),
        (str, Depends()),
        (str, fastapi.Security(lambda: "acme")),
        (str, Header()),
        (str, fastapi.Body()),
        (Any, httpx.Headers()),
        (fastapi.Request,),
        (fastapi.Request | None, None),
        (fastapi.UploadFile,),
        (httpx.Request,),
        (list[Request],),
        (Request | str,),
        (HoldsRequest,),
        (ModelWithTenant,),
        (ModelWithHeader,),
        (DictWithTenant,),
        (StructWithField,),
        (Annotated[int, msgspec.Meta(ge=0), Field(le=100)],),
        (Annotated[datetime, annotated_types.Timezone(None)],),
        (Annotated[int, Field(json_schema_extra={"maximum": 100})],),
        (Annotated[int, msgspec.Meta(extra_json_schema={"maximum": 100})],),
    ],
)
def test_a_parameter_that_is_not_the_models_to_choose_freely_is_refused_by_name(parameter):
    with pytest.raises(TypeError, match="parameter 'value'"):
        schema_of(taking(*parameter))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda request: None, "annotate it"),
        (lambda self: None, "private"),
        (lambda _tenant="acme": None, "private"),
        (functools.partial(lambda tenant: None, tenant="acme"), "partial"),
        (lambda: (yield), "generator"),
        (taking("NotImported"), "NotImported"),
        (taking(httpx.Client), "Client"),
        (taking(Annotated[str, Field(le=5)]), "'le'"),
        (taking(Annotated[int, Field(max_length=5)]), "'maxLength'"),
    ],
)
def test_other_mistakes_are_refused_with_their_cause(function, cause):
    with pytest.raises(TypeError, match=cause):
        ServerTools().tool(name="tool")(function)


@pytest.mark.parametrize(
    "annotation",
    [
        Request,
        Request | None,
        Optional["Request"],
        "Request | None",
        Annotated[Request | None, "the caller"],
        NewType("Caller", Request),
        TypeAliasType("Caller", Request | None),
    ],
)
async def test_the_request_is_injected_however_it_is_spelt(annotation):
    tool = taking(annotation, None)
    assert schema_of(tool)["properties"] == {}
    assert (await run(tool)).content == "the request"
    with pytest.raises(ToolError, match="invalid arguments"):
        await run(tool, value={"owner": "someone else"})


@pytest.mark.parametrize(
    ("parameter", "good", "bad"),
    [
        ((Annotated[int, Field(le=100)],), 100, 9999),
        ((Annotated[int, Field(le=100)] | None, None), None, 9999),
        ((int, Field(5, le=100)), 100, 9999),
        ((conint(le=100),), 100, 9999),
        ((Annotated[int, annotated_types.Le(100)],), 100, 9999),
        ((Annotated[str, annotated_types.Len(1, 2)],), "ab", "abc"),
        ((Annotated[str, Field(pattern="^a+$")],), "aa", "ab"),
        ((Annotated[int, msgspec.Meta(le=100)],), 100, 9999),
        ((list[Annotated[int, Field(le=100)]],), [100], [9999]),
        ((Literal["a", "b"], "a"), "b", "c"),
        ((Annotated[int, "how many"],), 1, "many"),
        ((Tree,), {"children": [{}]}, {"children": [1]}),
        *(((cls,), {"amount": 100}, {"amount": 9999}) for cls in (Payment, Parcel, Line)),
    ],
)
async def test_a_constraint_holds_and_is_in_the_schema(parameter, good, bad):
    tool = taking(*parameter)
    validator = jsonschema.Draft202012Validator(schema_of(tool))
    assert (validator.is_valid({"value": good}), validator.is_valid({"value": bad})) == (True, False)
    assert not (await run(tool, value=good)).is_error
    with pytest.raises(ToolError, match=r"invalid arguments.*value"):
        await run(tool, value=bad)


async def test_one_function_may_use_both_libraries():
    def ship(
        parcel: Parcel,
        origin: Place,
        stops: Annotated[list[Place], Field(max_length=1)],
        payment: Payment,
        day: Annotated[date, Field(strict=True, alias="on")],
        code: Annotated[str, AfterValidator(str.upper)],
        boxes: int = Field(2, le=3),
    ):
        return [parcel.amount, origin.city, stops[0].city, payment, day.year, code, boxes]

    args = {
        "parcel": {"amount": 1},
        "origin": {"city": "Oslo"},
        "stops": [{"city": "Bergen"}],
        "payment": {"amount": 3},
        "on": "2030-01-02",
        "code": "ab",
    }
    schema = schema_of(ship)
    jsonschema.validate(args, schema)
    assert set(schema["required"]) == set(args)
    assert json.loads((await run(ship, **args)).content) == [
        1,
        "Oslo",
        "Bergen",
        {"amount": 3},
        2030,
        "AB",
        2,
    ]


async def test_a_value_that_json_cannot_hold_costs_only_itself():
    result = await run(lambda: {"paid": True, "rate": float("nan"), "by": object(), date(2030, 1, 2): {1}})
    assert not result.is_error
    assert json.loads(result.content) == {
        "paid": True,
        "rate": "NaN",
        "by": "<object: not JSON>",
        "2030-01-02": [1],
    }


async def test_a_cycle_or_an_odd_key_does_not_cost_the_rest_of_the_result():
    cycle = {"paid": 7301948265510034177, (1, 2): 3}
    cycle["all"] = [cycle, 1]
    result = await run(lambda: cycle)
    expected = {"paid": 7301948265510034177, "[1, 2]": 3, "all": ["<cycle: not JSON>", 1]}
    assert (json.loads(result.content), result.is_error) == (expected, False)
