export * from './generated/hsm/page/v1/page.ts';
