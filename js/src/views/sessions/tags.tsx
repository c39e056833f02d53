import type { JSX } from 'preact';

export const Tags = ({ tags }: { tags: string[] }): JSX.Element => (
  <>
    {tags.map((tag) => (
      <span key={tag} class="dx-tag" title={tag}>
        {tag}
      </span>
    ))}
  </>
);
