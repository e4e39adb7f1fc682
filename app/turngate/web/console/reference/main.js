// The API reference, drawn from the gateway's own OpenAPI document.

import { h, setText } from "../../client/chat/dom.js";
import { byId, tag } from "../dom.js";
import { GATEWAY_URL } from "../routes.js";
import { restoreTheme } from "../theme.js";
import { adoptProseStyles, prose } from "./prose.js";
import { schemaReader } from "./schema.js";

const BASE = GATEWAY_URL.href.replace(/\/$/, "");
const GENERAL_NOTES = `Send an API key or a user's token as \`Authorization: Bearer …\`. In the examples, \
\`$KEY\` is that key and \`$ID\` a session's id. A gateway with no key configured keeps its own in \`.turngate/operator.key\`.`;

restoreTheme();
adoptProseStyles();
try {
  const response = await fetch(`${BASE}/openapi.json`);
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  show(await response.json());
} catch (error) {
  byId("problem").hidden = false;
  setText(byId("problem"), `openapi.json could not be shown: ${error.message}`);
}

function show({ info, paths, components: { schemas } }) {
  const reader = schemaReader(schemas);
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({
      ...operation,
      path,
      method: method.toUpperCase(),
    })),
  );
  const groupOf = ({ tags }) => tags?.[0] ?? "Other";
  for (const group of new Set(operations.map(groupOf))) {
    const members = operations.filter((operation) => groupOf(operation) === group);
    const articles = members.map((operation) => operationArticle(operation, reader));
    addSection(group, members.map(operationLink), articles);
  }
  const types = Object.entries(schemas).map(([name, schema]) => typeArticle(name, schema, reader));
  addSection("Types", [], types);
  setText(byId("version"), info.version);
  byId("description").append(prose(`${info.description}\n\n${GENERAL_NOTES}`));
  byId(location.hash.slice(1))?.scrollIntoView();
}

function addSection(name, links, articles) {
  const id = `group-${name.replaceAll(" ", "-")}`;
  byId("contents").append(h("a", { class: "group", href: `#${id}` }, name), ...links);
  byId("sections").append(h("section", { id }, h("h2", {}, name), articles));
}

function methodLabel(method) {
  return h("span", { class: "method", "data-method": method }, method);
}

/** "Create Session" as "Create session". Acronyms keep their capitals. */
function titleOf({ summary }) {
  return summary.replace(/ [A-Z][a-z]+\b/g, (word) => word.toLowerCase());
}

function operationLink(operation) {
  return h("a", { href: `#${operation.operationId}` }, methodLabel(operation.method), titleOf(operation));
}

function operationArticle(operation, reader) {
  const { operationId: id, method, path, description, parameters = [], requestBody, responses } = operation;
  const body = requestBody?.content["application/json"]?.schema;
  const inputs = parameters.filter((each) => each.in !== "path").map((each) => ({ ...each, place: each.in }));
  const part = (title, content) => content && [h("h4", {}, title), content];
  const replies = Object.entries(responses).map(([status, response]) => reply(status, response, reader));
  return h(
    "article",
    { id },
    h("h3", {}, h("a", { href: `#${id}` }, titleOf(operation))),
    h(
      "p",
      { class: "route" },
      methodLabel(method),
      h("code", {}, path),
      !operation.security && tag("needs no key"),
    ),
    description && prose(description),
    part("Parameters", reader.fieldList(inputs)),
    part("Body", body && reader.fieldList(reader.fieldsOf(body))),
    part("Replies", h("dl", { class: "fields" }, replies)),
    prose(["~~~curl", curlCommand(operation, body && reader.example(body)), "~~~"].join("\n")),
  );
}

function reply(status, { description, content = {} }, reader) {
  const forms = Object.entries(content).map(([media, { schema = {} }]) =>
    h("code", { class: "type" }, media.endsWith("json") ? reader.type(schema) : media),
  );
  // FastAPI's stock words say nothing that the status does not.
  const said = description !== "Successful Response" && prose(description);
  const shown = forms.length ? forms : h("span", { class: "note" }, "No body");
  return h("div", {}, h("dt", {}, h("code", {}, status)), h("dd", {}, shown, said));
}

function curlCommand({ method, path, parameters = [], security }, body) {
  // Shells set $USER themselves, so a command with it would act on the wrong user.
  const variable = (name) =>
    name === "user" ? "$USER_ID" : `$${name.replace(/[A-Z]/g, "_$&").toUpperCase()}`;
  const query = parameters
    .filter((each) => each.in === "query" && each.required)
    .map(({ name }) => `${name}={${name}}`)
    .join("&");
  const target = (query ? `${path}?${query}` : path).replace(/\{(\w+)\}/g, (_, name) => variable(name));
  const lines = [
    `curl ${method === "GET" ? "" : `-X ${method} `}"${BASE}${target}"`,
    security && '-H "Authorization: Bearer $KEY"',
    body && `-d '${JSON.stringify(body).replaceAll("'", "'\\''")}'`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}

function typeArticle(name, schema, reader) {
  const bare = schema.type === "object" ? "{}" : reader.type({ ...schema, title: undefined });
  return h(
    "article",
    { id: `type-${name}` },
    h("h3", {}, h("a", { href: `#type-${name}` }, name)),
    schema.description && prose(schema.description),
    reader.fieldList(reader.fieldsOf(schema)) || h("code", { class: "type" }, bare),
  );
}
