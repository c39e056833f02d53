import type { JSX } from 'preact';

const PATHS = {
  save: 'M8 2v8M5 7.5l3 3 3-3M3 13.5h10',
  pin: 'M5.5 2.5h5v4l2 3h-9l2-3zM8 9.5v5',
};

interface Props {
  icon: keyof typeof PATHS;
  label: string;
  pressed?: boolean;
  onClick: () => void;
}

export function IconButton({ icon, label, pressed, onClick }: Props): JSX.Element {
  return (
    <button
      class="dx-icon"
      aria-label={label}
      title={label}
      aria-pressed={pressed}
      onClick={onClick}
    >
      <svg viewBox="0 0 16 16" aria-hidden>
        <path d={PATHS[icon]} />
      </svg>
    </button>
  );
}
