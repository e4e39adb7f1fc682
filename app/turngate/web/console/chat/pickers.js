// The model picker and, for a new session, the choice of agent preset or runtime.

import { h } from "../../client/chat/dom.js";
import { byId } from "../dom.js";

/** `onPick(model)` is called when the user changes either. */
export function setUpPickers(catalog, isOperator, onPick) {
  const [model, target] = [byId("model"), byId("target")];
  let listed, targets, needsPreset, pickedModel;
  let isDraft = true;
  const draftModel = () => (listed.includes(pickedModel) ? pickedModel : listed[0]);

  /** Offer what `listRuntimes()` gave. What was picked stays picked, if it is still there. */
  function offer({ runtimes, agents, defaultModel }) {
    listed = [...new Set([defaultModel, ...runtimes.flatMap(({ models }) => models)])];
    // A user is not offered what may be refused: a runtime by name or, where there are presets, none of them.
    const others = isOperator ? runtimes.slice(1) : [];
    const presets = agents.map(({ name }) => [`Agent: ${name}`, { agent: name }]);
    needsPreset = !isOperator && agents.length > 0 && !agents.some(({ name }) => name === "default");
    targets = [
      ...(needsPreset ? [] : [["Default agent", {}]]),
      ...presets,
      ...others.map(({ name }) => [`Runtime: ${name}`, { runtime: name }]),
    ];
    const picked = target.value;
    target.replaceChildren(...targets.map(([label]) => new Option(label, label, false, label === picked)));
  }

  offer(catalog);
  target.onchange = () => onPick(model.value);
  model.onchange = () => {
    if (isDraft) pickedModel = model.value;
    onPick(model.value);
  };

  /** The options of `createSession`. A preset brings its own model. */
  function choice() {
    const [, options] = targets[target.selectedIndex];
    return options.agent ? options : { ...options, model: draftModel() };
  }

  /** Show a session's model, or with none, the choices for a new one. */
  function show(sessionModel, locked) {
    isDraft = !sessionModel;
    const shown = sessionModel ?? draftModel();
    const names = listed.includes(shown) ? listed : [...listed, shown];
    if (String([...model.options].map(({ value }) => value)) !== String(names)) {
      model.replaceChildren(...names.map((name) => h("option", { value: name }, name)));
    }
    if (model.value !== shown) model.value = shown;
    model.disabled = locked;
    model.hidden = isDraft && !choice().model;
    target.hidden = !isDraft || (targets.length === 1 && !needsPreset);
  }

  return { choice, offer, show };
}
