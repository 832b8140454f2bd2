import js from "@eslint/js";

const message = "Text from a command must stay text: build nodes with `h`.";
const parsers = ["innerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "createContextualFragment"];

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the browser's names.
      "no-undef": "off",
      "no-control-regex": "off",
      "no-restricted-properties": ["error", ...parsers.map((property) => ({ property, message }))],
      eqeqeq: ["error", "smart"],
      "prefer-const": "error",
    },
  },
];
