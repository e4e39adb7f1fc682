// JSON Schema, for people: a type in a few words, an object's fields, and an example value.

import { h } from "../../client/chat/dom.js";
import { tag } from "../dom.js";
import { prose } from "./prose.js";

const BOUNDS = [
  ["minimum", (n) => `at least ${n}`],
  ["maximum", (n) => `at most ${n}`],
  ["maxLength", (n) => `at most ${n} characters`],
  ["maxItems", (n) => `at most ${n} items`],
];
const PLACEHOLDERS = { string: "…", integer: 1, number: 1, boolean: true, array: [] };

const nameOf = ({ $ref }) => $ref?.split("/").at(-1);
const choicesOf = (schema) => schema.anyOf ?? schema.oneOf ?? [schema];
const isNull = ({ type }) => type === "null";

/** `schemas` are the document's named ones. */
export function schemaReader(schemas) {
  /** What a schema says once "or null" and a reference are seen through. */
  function resolve(schema) {
    const choices = choicesOf(schema).filter((choice) => !isNull(choice));
    const only = choices.length === 1 ? choices[0] : schema;
    return schemas[nameOf(only)] ?? only;
  }

  /** Text and links. A field that may be left out need not also say that it may be null. */
  function type(schema, optional = false) {
    const choices = choicesOf(schema).filter((choice) => !(optional && isNull(choice)));
    return choices.flatMap((choice, index) => [index ? " | " : "", ...plainType(choice)]);
  }

  function plainType(schema) {
    const name = nameOf(schema) ?? (schema.properties && schema.title);
    if (Object.hasOwn(schemas, name)) return [h("a", { href: `#type-${name}` }, name)];
    if (schema.type === "array") {
      const items = schema.items ?? {};
      const several = choicesOf(items).length > 1 || items.enum;
      return several ? ["(", ...type(items), ")[]"] : [...type(items), "[]"];
    }
    const values = "const" in schema ? [schema.const] : schema.enum;
    return [
      values?.map((value) => JSON.stringify(value)).join(" | ") ?? schema.format ?? schema.type ?? "any",
    ];
  }

  function field({ name, schema, required, description = schema.description, place }) {
    const inner = resolve(schema);
    const facts = BOUNDS.filter(([key]) => key in inner).map(([key, words]) =>
      words(inner[key].toLocaleString("en")),
    );
    if (schema.default != null) facts.unshift(`default ${JSON.stringify(schema.default)}`);
    const tags = [place, required && "required"].map(tag);
    return h(
      "div",
      {},
      h("dt", {}, h("code", {}, name), tags),
      h(
        "dd",
        {},
        h("code", { class: "type" }, type(schema, !required)),
        facts.length > 0 && h("span", { class: "note" }, facts.join(", ")),
        description && prose(description),
      ),
    );
  }

  /** `{name, schema, required, description?, place?}` each; nothing if there are none. */
  const fieldList = (fields) => fields.length > 0 && h("dl", { class: "fields" }, fields.map(field));

  function fieldsOf(schema) {
    const { properties = {}, required = [] } = resolve(schema);
    return Object.entries(properties).map(([name, schema]) => ({
      name,
      schema,
      required: required.includes(name),
    }));
  }

  /** The document's own example, or else the least that the schema allows. */
  function example(schema) {
    const inner = resolve(choicesOf(schema)[0]);
    const given = inner.examples?.[0] ?? inner.const ?? inner.enum?.[0] ?? PLACEHOLDERS[inner.type];
    const needed = fieldsOf(inner).filter(({ required }) => required);
    return given ?? Object.fromEntries(needed.map(({ name, schema }) => [name, example(schema)]));
  }

  return { type, fieldList, fieldsOf, example };
}
