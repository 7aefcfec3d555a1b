import type { InputHTMLAttributes, ReactNode } from 'react';

interface FieldProps<Value> {
  label: string;
  onChange(value: Value): void;
}

export function TextField({
  label,
  onChange,
  ...input
}: FieldProps<string> & Omit<InputHTMLAttributes<HTMLInputElement>, 'onChange'>): ReactNode {
  return (
    <label className="field">
      <span>{label}</span>
      <input
        autoCapitalize="none"
        autoComplete="off"
        autoCorrect="off"
        spellCheck={false}
        {...input}
        onChange={(event) => onChange(event.target.value)}
      />
    </label>
  );
}

export function SelectField(
  props: FieldProps<string> & { value: string; options: [value: string, text: string][] },
): ReactNode {
  return (
    <label className="field">
      <span>{props.label}</span>
      <select value={props.value} onChange={(event) => props.onChange(event.target.value)}>
        {props.options.map(([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

export function CheckboxField({
  label,
  checked,
  onChange,
}: FieldProps<boolean> & { checked: boolean }): ReactNode {
  return (
    <label className="check">
      <input type="checkbox" checked={checked} onChange={(event) => onChange(event.target.checked)} />
      {label}
    </label>
  );
}
