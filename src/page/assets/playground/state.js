// The playground's state is the query in its address. Every key that is not named here is a setting, as for `--set`.

/** @import {Setup} from "../answers.js" */

const SETUP_KEYS = ["scenario", "toml", "manifests"];
const VIEW_KEYS = /^(tab|baseline|watch|from|request\..*)$/;

/** @param {URLSearchParams} state @returns {Setup} */
export function setupOf(state) {
  const settings = Object.fromEntries([...state].filter(([key]) => !SETUP_KEYS.includes(key) && !VIEW_KEYS.test(key)));
  return {
    scenario: state.get("scenario") ?? "",
    toml: state.get("toml"),
    manifests: state.get("manifests") ?? "",
    settings,
  };
}

/** The part that decides the result. @param {URLSearchParams} state */
export const withoutView = (state) => new URLSearchParams([...state].filter(([key]) => !VIEW_KEYS.test(key)));

/** @param {URLSearchParams} state */
export const baselineOf = (state) =>
  state.has("baseline") ? setupOf(new URLSearchParams(state.get("baseline") ?? "")) : null;

/** @param {Setup} setup */
export function nameOf({ scenario, toml, manifests, settings }) {
  const changes = [
    toml ? "edited" : "",
    manifests ? "with manifests" : "",
    ...Object.entries(settings).map((pair) => pair.join("=")),
  ];
  return [scenario, ...changes].filter(Boolean).join(", ");
}
