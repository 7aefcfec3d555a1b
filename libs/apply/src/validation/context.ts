import type { Refusal } from '#model';
import { type Container, type KubeObject, parseImage } from '#objects';

/** What server-side validation needs to know about a hop, beyond its edits. It is never stored. */
export interface ValidationContext {
  productName: string;
  /** This part's objects in the installed release. */
  baseObjects: KubeObject[];
  /** This part's objects in the hop's target release. */
  nextObjects: KubeObject[];
  /** The objects of the product's other parts on the cluster, and a chart's hooks. */
  siblingObjects: KubeObject[];
  /** True if `object` still has a placeholder, which `prepareHop` reports as `missing-variable`. */
  hasUnfilledPlaceholder(object: KubeObject): boolean;
  isAccepted(refusal: Refusal): boolean;
}

/** Every object that the product ships on either side of the hop. */
export function listShippedObjects(context: ValidationContext): KubeObject[] {
  return [...context.baseObjects, ...context.nextObjects, ...context.siblingObjects];
}

/** The last segment of the container's image repository, which a mirror leaves unchanged. */
export function getImageName({ image = '' }: Container): string {
  return parseImage(image).repository.replace(/.*\//, '');
}
