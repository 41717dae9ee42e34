import js from "@eslint/js";
import globals from "globals";

// Paths are relative to the repository's root. Scripts outside this folder run in a browser.
export default [
  js.configs.recommended,
  { files: ["interop/**"], languageOptions: { globals: globals.node } },
  { ignores: ["interop/**"], languageOptions: { globals: globals.browser } },
];
