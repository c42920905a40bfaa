import js from "@eslint/js";
import globals from "globals";

// The tests run in Node, and hand functions to a browser.
const languageOptions = { globals: { ...globals.browser, ...globals.node } };

export default [js.configs.recommended, { languageOptions, rules: { eqeqeq: "error", "prefer-const": "error" } }];
